# `drive-camera`, with random textures, lighting, distractors and camera shifts.
env: dagger_ros.sim.drive_room:DriveRoomEnv
env_args: {room_steps: 6}  # Domain randomisation. With 0, an episode stays in one room.
expert: dagger_ros.experts.drive:expert
labels: 3000
