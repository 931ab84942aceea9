"""An observer that keeps what a workflow says."""

from bakeoff.core.observer import Observer


class Heard(Observer):
    def __init__(self):
        self.said = []
        """Notices and warnings."""
        self.text = ""
        """Those and the progress, as lines."""

    def notice(self, text):
        self.said.append(text)
        self.working(text)

    warning = notice

    def working(self, text):
        self.text += f"{text}\n"
