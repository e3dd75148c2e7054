"""`ctl top`, on Textual. The text in its panes is drawn by `controld.views`."""
