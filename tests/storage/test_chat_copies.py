"""What `prune` does with the copies of files that chats keep for `/diff`."""

import shutil

from support.files import write

from bakeoff.admin.prune import prune
from bakeoff.chat.changes import ChatChanges
from bakeoff.storage.chat_copies import ChatCopies, chats_root
from bakeoff.storage.ledger.lock import RootLock


def test_prune_deletes_only_the_copies_that_no_chat_needs(tmp_path):
    root = write(tmp_path / "project", {"shared": "old\n", "large": "x" * 100_000})
    ChatChanges("deleted", root).remember_start()
    (root / "large").unlink()
    kept = ChatChanges("kept", root)
    kept.remember_start()
    assert prune(root).stored_bytes == 0

    shutil.rmtree(chats_root() / "deleted")
    with RootLock(ChatCopies().store.root):
        assert prune(root).stored_bytes == 0
    assert prune(root, dry_run=True).stored_bytes == prune(root).stored_bytes >= 100_000
    assert prune(root).stored_bytes == 0
    write(root, {"shared": "new\n"})
    assert "-old\n+new" in kept.patch()
