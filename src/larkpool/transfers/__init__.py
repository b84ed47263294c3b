"""The transfer watcher: ties each GridFTP and XRootD transfer to its connections, and reports its queue."""
