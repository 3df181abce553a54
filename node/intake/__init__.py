"""The ways in: the Storage SCP and the folder watcher, and the spool behind them."""
