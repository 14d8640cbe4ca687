from karmic_sim.cli import main

if __name__ == "__main__":
    main(prog_name="karmic-sim")
