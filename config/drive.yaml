# A differential-drive base on a winding course with obstacles.
env: dagger_ros.sim.drive:DriveEnv
env_args:
  odometry: true # false leaves the policy only its lidar
expert: dagger_ros.experts.drive:expert
labels: 1000
judge: always
trials: 20
