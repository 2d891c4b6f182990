from sandgrade.cli import main

raise SystemExit(main())
