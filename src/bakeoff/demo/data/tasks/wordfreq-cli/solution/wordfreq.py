import argparse
import re
from collections import Counter

parser = argparse.ArgumentParser(description="Print the most frequent words.")
parser.add_argument("--top", type=int, default=10)
parser.add_argument("file", nargs="?", type=argparse.FileType(encoding="utf-8"), default="-")
arguments = parser.parse_args()

counts = Counter(re.findall(r"[^\W\d_]+", arguments.file.read().lower()))
for word, count in sorted(counts.items(), key=lambda it: (-it[1], it[0]))[: arguments.top]:
    print(count, word)
