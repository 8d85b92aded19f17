"""The outputs of `crackgauge compare`."""
