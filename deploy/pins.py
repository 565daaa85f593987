"""Print the versions of tokenflow's libraries here, for the Dockerfile's PINS."""

from tokenflow.pipelines.runners import wheel

if __name__ == "__main__":
    print(*wheel.requirements())
