# Otherwise the search for doctests would import it, in a process with one device.
collect_ignore = ["on_four_devices.py"]
