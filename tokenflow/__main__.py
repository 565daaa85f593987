from tokenflow.cli.main import main

raise SystemExit(main())
