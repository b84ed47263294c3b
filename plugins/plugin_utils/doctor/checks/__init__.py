"""Doctor's checks, a file per subject. `cases` says how to write one."""
