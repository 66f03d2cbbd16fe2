from medallion_assets.cli import main

main()
