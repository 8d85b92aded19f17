"""`crackgauge evaluate`: scores a model or saved predictions on labelled photos. Only a checkpoint needs torch."""
