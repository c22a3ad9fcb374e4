"""`mlagents-push-to-hf`."""

from mlagents._commands import call


def main() -> None:
    call("push_to_hf", "mlagents-push-to-hf", "Upload a run to the Hugging Face Hub")


if __name__ == "__main__":
    main()
