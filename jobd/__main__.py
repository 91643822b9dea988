def main() -> None:
    from jobd.cli import app

    app()


if __name__ == "__main__":
    main()
