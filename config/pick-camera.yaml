# `pick`, with two cameras in place of the cube's and the goal's positions.
env: dagger_ros.sim.pick_camera:PickCameraEnv
expert: dagger_ros.experts.pick:expert
labels: 3000
