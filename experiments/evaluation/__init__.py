"""`crackgauge evaluate`: scores a model or saved predictions on labelled photos. `checkpoint_model` needs torch."""
