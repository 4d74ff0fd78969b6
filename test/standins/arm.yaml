rate: 40
labels: 450
robot:
  observations:
    joints: {topic: /joint_states, type: sensor_msgs/msg/JointState, joints: [pan, lift, finger]}
    goal: {topic: /goal, type: geometry_msgs/msg/PoseStamped}
  actions:
    arm:
      topic: /arm/joint_trajectory
      type: trajectory_msgs/msg/JointTrajectory
      joints: [pan, lift]
      control: relative
      low: -0.05
      high: 0.05
      max_change: 2
      position_low: -1.5
      position_high: 1.5
    gripper:
      topic: /gripper/commands
      type: std_msgs/msg/Float64MultiArray
      joints: [finger]
      switch: [0, 0.04]
expert:
  controller:
    topics: {arm: /planner/joint_trajectory, gripper: /planner/gripper}
