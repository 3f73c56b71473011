# For rtabmap_ros's rgbd_odometry and rtabmap behind depth_node, at 15 to 300 mm. See docs/slam.md.
# The values are scaled from the defaults, and have not been run. RTAB-Map's own must be strings.
/**:
  ros__parameters:
    approx_sync: false
    RGBD/LinearUpdate: "0.002"
    RGBD/AngularUpdate: "0.03"
    RGBD/LocalRadius: "0.2"
    RGBD/ProximityPathFilteringRadius: "0.02"
    g2o/Baseline: "0.005"
    Vis/MaxDepth: "0.3"
    Kp/MaxDepth: "0.3"
    Grid/CellSize: "0.001"
    Grid/RangeMax: "0.3"
    Grid/3D: "true"
    Grid/NormalsSegmentation: "false"
    Grid/MaxGroundHeight: "-1"
    GridGlobal/UpdateError: "0.0002"
