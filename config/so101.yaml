# An SO-101 with a leader arm, under the ros2_control drivers of so101-ros-physical-ai. Do not start
# that project's teleop node: this package commands the follower. Not tried on hardware.
rate: 30
learner: {offsets: true} # Predict each target as an offset from its joint.
robot:
  observations:
    joints:
      topic: /follower/joint_states
      type: sensor_msgs/msg/JointState
      joints: &joints [shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll, gripper]
      max_age: 0.25
    wrist: {topic: /follower/image_raw, type: sensor_msgs/msg/Image, width: 640, height: 480}
    scene: {topic: /static_camera/image_raw, type: sensor_msgs/msg/Image, width: 640, height: 480}
  actions:
    arm:
      topic: /follower/forward_controller/commands
      type: std_msgs/msg/Float64MultiArray
      joints: *joints # In the controller's order.
      state: /follower/joint_states
      control: position
      low: [-1.91, -1.74, -1.69, -1.65, -2.74, -0.17] # rad
      high: [1.91, 1.74, 1.69, 1.65, 2.74, 1.74]
      max_change: [2, 2, 2, 2, 3, 3] # rad/s
      max_grip_error: 0.3 # rad. The servo's torque grows with it, so it limits the grip.
  # Check that the path to this pose is free before you enable it.
  # home: {arm: [0.0, -1.2, 1.2, 0.6, 0.0, 1.0]}
expert:
  leader: {topic: /leader/joint_states}
  # The console gives the buttons. For a gamepad or a pedal, add:
  # joystick: {topic: /joy, take_over: 4}
