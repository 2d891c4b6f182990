"""Files and programs of the machine that a process runs on."""
