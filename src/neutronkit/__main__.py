from neutronkit.cli.entry import main

raise SystemExit(main())
