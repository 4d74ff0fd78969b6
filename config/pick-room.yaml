# `pick-camera`, with random textures, lighting, distractors and camera shifts.
env: dagger_ros.sim.pick_room:PickRoomEnv
env_args: {room_steps: 6}  # Domain randomisation. With 0, an episode stays in one room.
expert: dagger_ros.experts.pick:expert
labels: 3000
