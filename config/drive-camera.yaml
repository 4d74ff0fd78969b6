# `drive`, with a camera in place of the lidar.
env: dagger_ros.sim.drive_camera:DriveCameraEnv
expert: dagger_ros.experts.drive:expert
labels: 1000
