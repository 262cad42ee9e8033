"""The running system: acquire, commit, analyse in another process, publish."""
