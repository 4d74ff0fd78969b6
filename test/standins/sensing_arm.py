"""The stand-in arm, with a raw camera, a compressed camera and a scanner, whose data is fixed."""

import io
import math

import rclpy
from arm import Arm
from PIL import Image as PilImage
from sensor_msgs.msg import CompressedImage, Image, LaserScan

WIDTH, HEIGHT = 64, 48
FRONT_COLOUR, WRIST_COLOUR = (200, 60, 40), (40, 90, 200)


class SensingArm(Arm):
    def __init__(self):
        super().__init__()
        pixels = bytes(FRONT_COLOUR[::-1]) * (WIDTH * HEIGHT)
        front = Image(width=WIDTH, height=HEIGHT, step=3 * WIDTH, encoding="bgr8", data=pixels)
        file = io.BytesIO()
        PilImage.new("RGB", (WIDTH, HEIGHT), WRIST_COLOUR).save(file, "JPEG")
        wrist = CompressedImage(format="jpeg", data=file.getvalue())
        scan = LaserScan(range_max=2.0, angle_increment=math.tau / 90, angle_max=math.tau)
        scan.ranges = [1 + 0.4 * math.cos(3 * index * scan.angle_increment) for index in range(90)]
        self.add_sensor(Image, "/front", 10, lambda: front)
        self.add_sensor(CompressedImage, "/wrist", 10, lambda: wrist)
        self.add_sensor(LaserScan, "/scan", 10, lambda: scan)


if __name__ == "__main__":
    rclpy.init()
    SensingArm().run()
