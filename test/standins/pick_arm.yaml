# The stand-ins pick_arm.py and leader_arm.py.
rate: 10
episode_steps: 120
method: guided
learner: {offsets: true, edges: false}
robot:
  observations:
    joints:
      topic: /follower/joint_states
      type: sensor_msgs/msg/JointState
      joints: [pan, lift, elbow, twist, pitch, roll, finger]
    front: {topic: /front/image_raw, type: sensor_msgs/msg/Image, width: 48, height: 48}
    wrist: {topic: /wrist/image_raw, type: sensor_msgs/msg/Image, width: 48, height: 48}
  actions:
    arm:
      topic: /follower/commands
      type: std_msgs/msg/Float64MultiArray
      state: /follower/joint_states
      joints: [pan, lift, elbow, twist, pitch, roll]
      control: position
      low: [-1.5, -0.6, 0.6, -1.5, -0.3, -1.5]
      high: [1.5, 1.4, 2.6, 1.5, 1.9, 1.5]
      max_change: 2
    gripper:
      topic: /follower/gripper
      type: std_msgs/msg/Float64MultiArray
      joints: [finger]
      switch: [0, 0.035]
  home: {arm: [0, 0.215, 1.752, 0, 1.175, 0], gripper: 0.035}
  home_speed: 0.3
  reset_service: /task/reset
  success_topic: /task/success
  unattended: true
expert:
  joystick: {topic: /pedal, take_over: 0}
  leader:
    topic: /leader/joint_states
    joints:
      pan: base
      elbow: -elbow
      pitch: {offset: 1.5}
      finger: {name: trigger, range: [0.2, 1.4]}
    mirror: {topic: /leader/commands, torque: /leader/torque}
