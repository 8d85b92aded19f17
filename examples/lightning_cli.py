"""Any of crackgauge's modules from a YAML file: python lightning_cli.py fit --config lightning_cli.yaml"""

from lightning.pytorch.cli import LightningCLI

if __name__ == "__main__":
    LightningCLI()
