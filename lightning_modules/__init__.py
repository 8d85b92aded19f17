"""One LightningModule per task, with its losses and metrics."""
