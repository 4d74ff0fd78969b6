rate: 40
labels: 400
robot:
  observations:
    scan: {topic: /scan, type: sensor_msgs/msg/LaserScan, rays: 18, max_age: 0.3}
    speed:
      topic: /odom
      type: nav_msgs/msg/Odometry
      fields: [twist.twist.linear.x, twist.twist.angular.z]
      max_age: 0.3
  actions:
    base:
      topic: /cmd_vel
      type: geometry_msgs/msg/Twist
      fields: [linear.x, angular.z]
      low: [-0.2, -3]
      high: [1, 3]
      max_change: [8, 40]
  estop: /estop
expert:
  controller:
    topics: {base: /planner/cmd_vel}
