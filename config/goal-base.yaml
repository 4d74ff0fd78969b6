# A base that drives to the pose on /goal_pose, as set by RViz's "2D Goal Pose" tool.
# With the `ros` extra, run `dagger-ros interfaces tf2_msgs` once. Not tried on hardware.
rate: 20
robot:
  observations:
    goal:
      topic: /goal_pose
      type: geometry_msgs/msg/PoseStamped
      latched: true # The last goal stays valid. The transforms still go stale after `max_age`.
      relative_to: base_link
      fields: [x, y, distance, bearing] # Add yaw if the final heading matters.
    # To avoid obstacles too:
    # scan: {topic: /scan, type: sensor_msgs/msg/LaserScan, rays: 36}
  actions:
    base:
      topic: /cmd_vel
      # On Humble: geometry_msgs/msg/Twist, with fields [linear.x, angular.z].
      type: geometry_msgs/msg/TwistStamped
      fields: [twist.linear.x, twist.angular.z]
      low: [-0.1, -1.5] # m/s, rad/s
      high: [0.2, 1.5]
      max_change: [1.0, 6.0] # m/s², rad/s²
expert:
  joystick: {axes: [left_y, right_x]}
  # Or, instead of the gamepad, a planner whose output is remapped:
  # controller: {topics: {base: /planner/cmd_vel}}
