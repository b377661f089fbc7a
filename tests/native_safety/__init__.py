"""What no native code may do: leak, crash, hang, or ignore Ctrl-C."""
