# A TurtleBot-style base, taught with a pad. Copy it, then run `dagger-ros doctor` on your copy.
rate: 20 # Ticks a second.
robot:
  observations:
    scan:
      topic: /scan
      type: sensor_msgs/msg/LaserScan
      rays: 36 # The nearest range in each of 36 sectors.
      rate: 5 # It is stale after three missed messages.
    speed:
      topic: /odom
      type: nav_msgs/msg/Odometry
      fields: [twist.twist.linear.x, twist.twist.angular.z]
  actions:
    base:
      topic: /cmd_vel
      # A TurtleBot on Humble takes geometry_msgs/msg/Twist, with fields [linear.x, angular.z].
      type: geometry_msgs/msg/TwistStamped
      fields: [twist.linear.x, twist.angular.z]
      low: [-0.1, -1.5] # m/s, rad/s
      high: [0.2, 1.5]
      max_change: [1.0, 6.0] # m/s², rad/s²
  # estop: /emergency_stop # A std_msgs/msg/Bool.
expert:
  joystick:
    pad: xbox # Or playstation.
    driver: joy_node # Or game_controller_node.
    axes: [left_y, right_x]
