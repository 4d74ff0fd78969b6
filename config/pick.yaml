# A Franka Panda picks up a cube and places it.
env: dagger_ros.sim.pick:PickEnv
expert: dagger_ros.experts.pick:expert
labels: 2000
judge: always
trials: 20
