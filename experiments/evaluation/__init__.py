"""`crackgauge evaluate`: scores a trained model on labelled photos. Only `checkpoint_model` needs torch."""
