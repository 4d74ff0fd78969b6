# A six-joint ros2_control arm with a gripper, jogged joint by joint. Put in your own names and limits.
rate: 20
robot:
  observations:
    joints:
      topic: /joint_states
      type: sensor_msgs/msg/JointState
      joints: [joint_1, joint_2, joint_3, joint_4, joint_5, joint_6, finger_joint]
      max_age: 0.1
    # The policy must also see the task, here from a tracker.
    object:
      topic: /object_pose
      type: geometry_msgs/msg/PoseStamped
  actions:
    arm:
      # For a forward position controller: its ~/commands, and std_msgs/msg/Float64MultiArray.
      topic: /joint_trajectory_controller/joint_trajectory
      type: trajectory_msgs/msg/JointTrajectory
      joints: [joint_1, joint_2, joint_3, joint_4, joint_5, joint_6] # In the controller's order.
      control: relative # A step from where each joint is.
      low: -0.02 # rad in a tick
      high: 0.02
      position_low: -2.5 # rad; or a list, with one for each joint.
      position_high: 2.5
    gripper:
      # For parallel_gripper_controller, on Jazzy and later. With the `ros` extra, build its type
      # once: `dagger-ros interfaces control_msgs/action/ParallelGripperCommand`.
      # The older gripper_controllers, on Humble and Jazzy, take control_msgs/action/GripperCommand,
      # with fields [command.position] and constants {command.max_effort: 20.0}.
      topic: /gripper_controller/gripper_cmd
      type: control_msgs/action/ParallelGripperCommand
      fields: ["command.position[0]"]
      switch: [0.0, 0.04] # Closed, open. A goal is sent only on a change.
      constants: {command.name: [finger_joint], command.effort: [20.0]}
expert:
  joystick:
    axes:
      - left_x
      - left_y
      - right_y
      - right_x
      - dpad_y
      - dpad_x
      - {plus: left_trigger, minus: right_trigger}
