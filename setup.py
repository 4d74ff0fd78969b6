"""Packaging for both pip and colcon."""

from glob import glob

from setuptools import find_packages, setup

NODES = ("robot", "policy", "expert", "aggregator", "trainer", "console", "operator", "comparison")
HAS_ROS_WHEELS = "sys_platform == 'linux' and platform_machine == 'x86_64'"

setup(
    name="dagger_ros",
    version="0.2.0",
    description="Teach a robot by correcting it: DAgger for ROS 2, PyBullet and Gymnasium.",
    license="Apache-2.0",
    python_requires=">=3.14",
    packages=find_packages(include=["dagger_ros", "dagger_ros.*"]),
    # dagger_ros/bundled links to config/, so that the bundled configs travel in a wheel too.
    package_data={
        "dagger_ros": [
            "py.typed",
            "bundled/*.yaml",
            "report/*.html",
            "console/static/*",
            "ros/interfaces/share/*/msg/*.msg",
            "sim/assets/*",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/dagger_ros"]),
        ("share/dagger_ros", ["package.xml"]),
        ("share/dagger_ros/launch", glob("launch/*.launch.py")),
        ("share/dagger_ros/config", glob("config/*.yaml")),
    ],
    install_requires=[
        "aiohttp>=3.14",
        "av>=19.2",
        "cloudpickle>=3.1",
        "filelock>=4.7",
        "gymnasium>=1.4",
        "h5py>=3.16",
        "jinja2>=3.1",
        "loky>=3.7",
        "matplotlib>=3.11",
        "msgpack>=1.2",
        "numpy>=2.6",
        "pillow>=13.1",
        "pyarrow>=27",
        "pybullet>=3.2.7",
        "pydantic>=2.14",
        "rosbags>=0.11.11",
        "ruamel.yaml>=0.19",
        "safetensors>=0.8",
        "scipy>=1.18",
        "setproctitle>=1.3",
        "torch>=2.16",
        "typer>=0.37",
        "websockets>=17.4",
    ],
    extras_require={
        "ros": [
            f"ros-kilted-rclpy[fastrtps]==9.1.2; {HAS_ROS_WHEELS}",
            f"ros-kilted-common-interfaces==5.5.1; {HAS_ROS_WHEELS}",
        ],
        "onnx": ["onnx>=1.24", "onnxruntime>=1.32", "onnxscript>=0.7"],
        "ray": ["ray>=2.61"],
        "timm": ["timm>=1.1"],
        "test": [
            "pytest",
            "hypothesis",
            "mcap-ros2-support",
            "pandas",
            "playwright",
            "psutil",
            "pytest-xdist",
        ],
        "bench": [
            "metaworld==3.1.2",
            "mujoco<4",
            "panda-gym==3.0.7",
            "psutil",
            "pybullet-envs-gymnasium==0.6.0",
            "tabulate",
            "tqdm",
        ],
        "dev": [
            "colcon-bash",
            "colcon-core",
            "colcon-recursive-crawl",
            "colcon-ros",
            "import-linter",
            "mypy",
            f"ros-kilted-test-msgs==2.3.0; {HAS_ROS_WHEELS}",
            "ruff",
            "wheel",
        ],
    },
    entry_points={
        "console_scripts": [
            "dagger-ros = dagger_ros.cli:main",
            *(f"dagger_{node} = dagger_ros.nodes.{node}:main" for node in NODES),
        ]
    },
)
