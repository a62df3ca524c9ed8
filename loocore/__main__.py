from loocore.cli import main

raise SystemExit(main())
