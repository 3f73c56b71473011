<?xml version="1.0"?>
<package format="3">
  <name>surgical_perception</name>
  <version>0.1.0</version>
  <description>Depth, tracks, masks and pose from endoscope images. Research software, not a medical device.</description>
  <maintainer email="maintainers@users.noreply.surgicalperception.example">Surgicalperception maintainers</maintainer>

  <!-- The code. -->
  <license file="LICENSE">Apache-2.0</license>
  <!-- The weights in models/ are for non-commercial use only. -->
  <license>CC-BY-NC-SA-4.0</license>

  <!-- torch and the other Python requirements come from pip: see docs/install.md. -->
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rviz2</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>stereo_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
