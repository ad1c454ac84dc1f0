"""The command line as a file, which is the only form in which Spark takes an application."""

from peerloom.cli.main import main  # pyright: ignore[reportMissingImports]

if __name__ == "__main__":
    main()
