# The bundled goal-base template, with the stand-in's speeds, its planner and its episodes.
rate: 20
labels: 500
episode_steps: 120
reply_timeout: 1
robot:
  observations:
    goal:
      topic: /goal_pose
      type: geometry_msgs/msg/PoseStamped
      latched: true
      relative_to: base_link
      fields: [x, y, distance, bearing]
  actions:
    base:
      topic: /cmd_vel
      type: geometry_msgs/msg/TwistStamped
      fields: [twist.linear.x, twist.angular.z]
      low: [-0.2, -4]
      high: [1.5, 4]
      max_change: [8, 40]
  reset_service: /task/reset
  success_topic: /task/outcome
  unattended: true
expert:
  controller:
    topics: {base: /planner/cmd_vel}
console: {enabled: false}
