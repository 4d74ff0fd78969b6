# A Franka FR3 with a GELLO leader, under the ROS 2 packages of gello_software. Not tried on hardware.
# - Remap the input of joint_impedance_controller from /gello/joint_states to /franka/joint_commands,
#   so that it follows this package and not the leader. Do not start franka_gripper_client.
# - That controller exits on a command that follows a pause of 0.5 s, so restart it with each launch.
# - With the `ros` extra, run `dagger-ros interfaces control_msgs/action/GripperCommand` once.
rate: 25
learner: {offsets: true} # Predict each target as an offset from its joint.
robot:
  observations:
    joints:
      topic: /franka/joint_states # Not /joint_states, which is a relay.
      type: sensor_msgs/msg/JointState
      joints: &joints [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
      max_age: 0.2
    fingers:
      topic: /franka_gripper/joint_states
      type: sensor_msgs/msg/JointState
      joints: [fr3_finger_joint1]
    scene: {topic: /camera/color/image_raw, type: sensor_msgs/msg/Image, width: 640, height: 480}
  actions:
    arm:
      topic: /franka/joint_commands
      type: sensor_msgs/msg/JointState
      joints: *joints
      state: /franka/joint_states
      control: position
      low: [-2.7, -1.7, -2.8, -3.0, -2.8, 0.6, -3.0] # rad
      high: [2.7, 1.7, 2.8, -0.2, 2.8, 4.5, 3.0]
      max_change: 1.0 # rad/s
      repeat_hold: true
    gripper:
      # The Franka Hand cannot follow a stream of goals, so it is a switch.
      topic: /franka_gripper/gripper_action
      type: control_msgs/action/GripperCommand
      joints: [fr3_finger_joint1]
      switch: [0.0, 0.039] # Closed, open: metres for each finger.
      max_effort: 20 # N
  # Check that the path to this pose is free before you enable it.
  # home: {arm: [0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785], gripper: [0.039]}
expert:
  leader:
    topic: /gello/joint_states
    gripper:
      topic: /gripper/gripper_client/target_gripper_width_percent
      type: std_msgs/msg/Float32
      range: [0, 1] # Closed, open.
  # The console gives the buttons. For a gamepad or a pedal, add:
  # joystick: {topic: /joy, take_over: 4}
