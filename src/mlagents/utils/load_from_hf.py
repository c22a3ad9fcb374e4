"""`mlagents-load-from-hf`."""

from mlagents._commands import call


def main() -> None:
    call("load_from_hf", "mlagents-load-from-hf", "Download a run from the Hugging Face Hub")


if __name__ == "__main__":
    main()
