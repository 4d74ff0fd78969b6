# An arm under MoveIt Servo, driven by the velocity of its hand.
# Start Servo and put it in twist mode first: ~/start_servo on Humble, ~/switch_command_type later.
rate: 30 # Servo stops when a command is 0.1 s old.
robot:
  observations:
    joints:
      topic: /joint_states
      type: sensor_msgs/msg/JointState
      joints: [joint_1, joint_2, joint_3, joint_4, joint_5, joint_6]
      max_age: 0.1
    object:
      topic: /object_pose
      type: geometry_msgs/msg/PoseStamped
      fields: [pose.position.x, pose.position.y, pose.position.z]
  actions:
    hand:
      topic: /servo_node/delta_twist_cmds
      type: geometry_msgs/msg/TwistStamped
      fields: [twist.linear.x, twist.linear.y, twist.linear.z]
      # Shares of Servo's top speed under its default `command_in_type: unitless`; otherwise m/s.
      low: -0.3
      high: 0.3
      constants: {header.frame_id: base_link}
    gripper:
      topic: /gripper_controller/commands
      type: std_msgs/msg/Float64MultiArray
      joints: [finger_joint]
      switch: [0.0, 0.04]
expert: joystick # Left stick, right stick up and down, and the triggers for the gripper.
