<?xml version="1.0"?>
<!-- A round differential-drive base. Its origin is the middle of the axle, x forwards.
     Wheels collide as spheres, which roll smoothly at long time steps where cylinders hop. -->
<robot name="base">
  <material name="blue"><color rgba="0.15 0.42 0.9 1"/></material>
  <material name="dark"><color rgba="0.12 0.13 0.16 1"/></material>
  <material name="white"><color rgba="1 1 1 1"/></material>

  <link name="chassis">
    <inertial>
      <mass value="4"/>
      <inertia ixx="0.035" iyy="0.035" izz="0.06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.03"/>
      <geometry><cylinder radius="0.17" length="0.1"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 0.03"/>
      <geometry><cylinder radius="0.17" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>

  <link name="left_wheel">
    <inertial>
      <mass value="0.3"/>
      <inertia ixx="0.0003" iyy="0.0005" izz="0.0003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <contact><lateral_friction value="1"/></contact>
    <collision><geometry><sphere radius="0.05"/></geometry></collision>
    <visual>
      <origin rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.05" length="0.03"/></geometry>
      <material name="dark"/>
    </visual>
  </link>
  <joint name="left_wheel" type="continuous">
    <parent link="chassis"/><child link="left_wheel"/>
    <origin xyz="0 0.12 0"/><axis xyz="0 1 0"/>
  </joint>

  <link name="right_wheel">
    <inertial>
      <mass value="0.3"/>
      <inertia ixx="0.0003" iyy="0.0005" izz="0.0003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <contact><lateral_friction value="1"/></contact>
    <collision><geometry><sphere radius="0.05"/></geometry></collision>
    <visual>
      <origin rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.05" length="0.03"/></geometry>
      <material name="dark"/>
    </visual>
  </link>
  <joint name="right_wheel" type="continuous">
    <parent link="chassis"/><child link="right_wheel"/>
    <origin xyz="0 -0.12 0"/><axis xyz="0 1 0"/>
  </joint>

  <!-- Heavy enough to stay on the floor under full braking. -->
  <link name="caster">
    <inertial>
      <mass value="1"/>
      <inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <contact><lateral_friction value="0"/></contact>
    <collision><geometry><sphere radius="0.025"/></geometry></collision>
    <visual><geometry><box size="0.03 0.03 0.03"/></geometry><material name="dark"/></visual>
  </link>
  <joint name="caster" type="fixed">
    <parent link="chassis"/><child link="caster"/>
    <origin xyz="-0.13 0 -0.025"/>
  </joint>

  <link name="nose">
    <inertial>
      <mass value="0"/>
      <inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><geometry><box size="0.17 0.06 0.02"/></geometry><material name="white"/></visual>
  </link>
  <joint name="nose" type="fixed">
    <parent link="chassis"/><child link="nose"/>
    <origin xyz="0.075 0 0.085"/>
  </joint>
</robot>
