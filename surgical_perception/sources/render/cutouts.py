"""Robotic and laparoscopic instruments, drawn alone so that they can be pasted on real stills."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from surgical_perception.sources.render.cutout_canvas import Axes, Canvas, Shape, plate, rod
from surgical_perception.sources.render.dice import Dice, pixel_grid
from surgical_perception.sources.render.lettering import lettering

# Red, green and blue as a screen shows them, and how metallic. Repeats make a finish more likely.
_BLACK, _CARBON, _GREY = (0.09, 0.09, 0.1, 0.0), (0.22, 0.22, 0.24, 0.1), (0.44, 0.45, 0.47, 0.0)
_STEEL, _DULL_STEEL = (0.66, 0.65, 0.64, 1.0), (0.45, 0.43, 0.41, 0.65)
_WHITE, _IVORY, _AMBER = (0.88, 0.88, 0.86, 0.0), (0.84, 0.77, 0.6, 0.0), (0.62, 0.42, 0.2, 0.1)
_BLUE, _GREEN, _BROWN = (0.25, 0.42, 0.75, 0.0), (0.2, 0.5, 0.42, 0.0), (0.27, 0.2, 0.16, 0.1)
_SHAFTS = (*(_BLACK, _CARBON) * 5, *(_GREY,) * 4, *(_STEEL, _DULL_STEEL, _WHITE) * 2, _BROWN, _BLUE)
_FITTINGS = (*(_STEEL, _DULL_STEEL) * 3, *(_IVORY, _WHITE) * 2, _BLACK, _GREY, _AMBER, _BLUE, _GREEN)
_METALS = (*(_STEEL, _DULL_STEEL) * 5, _CARBON)
_SLEEVES = (_GREY, _GREY, _GREY, _CARBON, _IVORY, _WHITE)
_WRISTED_SHARE, _SLEEVED_SHARE, _TUBE_SHARE = 0.66, 0.12, 0.08


def random_cutouts(dice: Dice, side_px: int) -> Tensor:
    """(B, 6, side, side) in 0..1: RGB, how much of the surroundings it mirrors, its cover, its nearness.

    Nearness is inverse depth, of any scale.
    """
    return _Painter(dice, side_px).paint()


class _Painter:
    def __init__(self, dice: Dice, side_px: int) -> None:
        self._dice = dice
        self._kind = self._between(0, 1)
        # A robot's camera is closer to its instruments.
        radius = dice.log_uniform(0.045, 0.22, 1, 1, 1) * torch.where(self._kind < _WRISTED_SHARE, 1.55, 1)
        x, y = (pixel_grid(side_px, side_px, dice.device) - dice.uniform(-0.7, 0.7, 1, 1, 2)).unbind(-1)
        # Networks see a wide frame squeezed into a square.
        image = Axes(x[:, None] * self._between(1, 1.7) / radius, y[:, None] / radius)
        flat = image.joint(0.0, self._between(0, 2 * math.pi))
        # The shaft comes from beside the camera, so it widens towards the frame's edge.
        nearness = (1 + flat.along * radius * self._between(0, 0.9)).clamp(min=0.4)
        self._shaft = Axes(flat.along / nearness.sqrt() / self._between(0.65, 1.1), flat.across / nearness)
        self._nearness = nearness
        self._bulge = self._between(0.1, 0.7)
        self._canvas = Canvas(nearness * radius * side_px / 2)
        self._always = self._chance(1)

    def paint(self) -> Tensor:
        has_wrist, has_sleeve = self._kind < _WRISTED_SHARE, self._kind < _SLEEVED_SHARE
        is_tube = self._kind > 1 - _TUBE_SHARE
        metal = self._finish(_METALS)
        pitch_at, yaw_at = -self._between(1, 2.5), -self._between(1.2, 2.3) * has_wrist
        link = self._shaft.joint(pitch_at, self._dice.normal(0.5, 1, 1, 1) * has_wrist)
        tip = link.joint(yaw_at, self._dice.normal(0.45, 1, 1, 1) * has_wrist)
        self._paint_jaws(tip, metal, ~is_tube)
        self._paint_clevis(link, yaw_at, self._between(0.62, 0.88), metal, has_wrist)
        self._paint_clevis(self._shaft, pitch_at, self._between(0.8, 1), metal, ~is_tube)
        sleeve = self._finish(_SLEEVES)
        taper = (0.95 + 0.14 * link.along).clamp(0.5, 1)
        self._canvas.paint(rod(link, yaw_at - 0.3, 0.6, taper, 0.6), sleeve, has_sleeve)
        self._canvas.paint(rod(self._shaft, pitch_at, 1.0, 1.03, 0.8), sleeve, has_sleeve)
        self._paint_shaft(is_tube)
        self._soil()
        return self._shaded(tip)

    def _paint_jaws(self, tip: Axes, metal: Tensor, where: Tensor) -> None:
        length, root = self._between(2, 5.5), self._between(0.35, 0.65)
        end = root * self._between(0.2, 1.1)
        gape, curve = self._between(-0.3, 0.55).clamp(min=0.02), self._dice.normal(0.035, 1, 1, 1)
        has_window, teeth = self._chance(0.45) & (end > 0.24), self._between(-0.5, 0.6).clamp(min=0)
        for side, present in ((-1, where), (1, where & self._chance(0.88))):
            jaw = tip.joint(0.0, side * gape)
            jaw = jaw.moved(0.0, curve * jaw.along.square())
            ridges = teeth * (jaw.along * 19).sin() * (jaw.along < -0.8) * (side * jaw.across > -0.1)
            radius = torch.lerp(root, end, (-jaw.along / length).clamp(0, 1)) + 0.05 * ridges
            window = plate(jaw, -0.93 * length, -0.45 * length, 0.42 * end)
            shape = plate(jaw, -length, 0.0, radius).without(window, has_window)
            self._canvas.paint(shape, metal, present, self._between(-0.5, 0.5) + ridges)
            insulator = rod(jaw, -0.3 * length, 0.0, 1.1 * root, self._bulge)
            self._canvas.paint(insulator, self._finish(_FITTINGS), present & self._chance(0.3))

        bend = self._between(1.3, 3)
        needle = tip.moved(-0.85 * length).joint(0.0, self._between(0, 2 * math.pi)).moved(-bend)
        off_arc = torch.hypot(needle.along, needle.across) - bend
        arc = Shape(torch.minimum(0.1 - off_arc.abs(), needle.along), off_arc / 0.1)
        self._canvas.paint(arc, self._finish((_STEEL,)), where & self._chance(0.08))

    def _paint_clevis(self, axes: Axes, pin_at: Tensor, radius: Tensor, metal: Tensor, where: Tensor) -> None:
        """A fork that holds the next part on a pin, with pulleys and the cables that run over them."""
        canvas, dark = self._canvas, self._finish((_BLACK, _BLACK, _BROWN))
        metal = torch.where(self._chance(0.8), metal, self._finish(_FITTINGS))
        body = rod(axes, pin_at + 0.1, 0.7, radius, 0.8)
        canvas.paint(body, metal, where)
        offset = self._between(-0.45, 0.45)
        slot = axes.moved(0.0, offset)
        is_open = where & self._chance(0.75)
        canvas.paint(plate(slot, pin_at - 1, -0.3, self._between(0.2, 0.5)).within(body), dark, is_open)
        for across in (-0.3, -0.1, 0.12, 0.32):
            cable = slot.moved(0.0, across + self._dice.normal(0.05, 1, 1, 1) * slot.along)
            twist = 0.4 * (25 * (cable.along + cable.across)).sin()
            strand = rod(cable, pin_at * self._between(0.6, 1.3), 0.2, self._between(0.04, 0.1))
            canvas.paint(strand.within(body), metal, is_open & self._chance(0.7), twist)
        cheek = axes.moved(pin_at, -offset.sign() * self._between(0, 0.4))
        has_cheek, pulley = where & self._chance(0.7), self._between(0.4, 0.65)
        canvas.paint(plate(cheek, 0.0, 0.0, pulley), metal, has_cheek, self._between(-0.6, 0.6))
        arm = plate(cheek, 0.0, -pin_at, 0.75 * pulley)
        canvas.paint(arm, metal, has_cheek & self._chance(0.6), self._between(-0.6, 0.6))
        for pin in (cheek, axes.moved(pin_at * self._between(0, 0.6), self._between(-0.55, 0.55))):
            size, has_pin = self._between(0.13, 0.28), where & self._chance(0.8)
            canvas.paint(plate(pin, 0.0, 0.0, size), dark, has_pin)
            canvas.paint(plate(pin, 0.0, 0.0, 0.7 * size), metal, has_pin & self._chance(0.6))

    def _paint_shaft(self, is_tube: Tensor) -> None:
        canvas, axes, finish = self._canvas, self._shaft, self._finish(_SHAFTS)
        finish = torch.where(is_tube & self._chance(0.6), self._finish(_METALS), finish)
        collar = self._between(0.2, 2.2)
        canvas.paint(rod(axes, 0.2, 1e3, 1.0, self._bulge), finish, self._always)
        fitting = self._finish(_FITTINGS)
        canvas.paint(rod(axes, 0.1, 0.2 + collar, 1.01, self._bulge), fitting, self._chance(0.5))
        for _ in range(2):
            start = self._between(1.5, 9)
            band = rod(axes, start, start + self._between(0.1, 0.7), 1.0, self._bulge)
            canvas.paint(band, self._finish(_FITTINGS), self._chance(0.12))
            hole = plate(axes.moved(self._between(0.4, 3), self._between(-0.6, 0.6)), 0.0, 0.0, 0.25)
            canvas.paint(hole, self._finish((_BLACK,)), is_tube)

        height = self._between(0.55, 1.3)
        around = axes.across.clamp(-1, 1).asin() - self._between(-1.1, 0.3)
        ink = lettering(self._dice, axes.along / height, around / height)
        ink = ink * (axes.along > collar + self._between(0.3, 3)) * self._chance(0.5)
        colour = torch.where(finish[:, :1] > 0.5, 0.12, self._between(0.55, 1))
        canvas.stain(colour.expand(-1, 3, -1, -1), ink)

    def _soil(self) -> None:
        along, across = self._shaft.along, self._shaft.across
        blots = self._noise(along * self._between(0.3, 1.2), across * 1.5)
        blots = blots + 0.45 * self._noise(along * 4, across * 5)
        near_tip = (-0.25 * along).clamp(-0.5, 0.7)
        amount = ((blots + near_tip - self._between(0, 3.2)) * self._between(0.7, 4)).clamp(0, 1)
        blood = self._finish(((0.42, 0.05, 0.05, 0), (0.6, 0.16, 0.12, 0), (0.6, 0.42, 0.25, 0), _BROWN))
        self._canvas.stain(blood[:, :3], amount * self._between(0.5, 1))

    def _shaded(self, tip: Axes) -> Tensor:
        canvas, along, across = self._canvas, self._shaft.along, self._shaft.across
        colour, metallic = canvas.finish[:, :3], canvas.finish[:, 3:]
        grain = self._noise(along * self._between(1, 9), across * 9)
        slope = (canvas.slope + grain * self._between(0, 0.22).square()).clamp(-1, 1)
        off_light = slope - self._between(-0.45, 0.45)
        diffuse = 0.35 + 0.75 * (1 - off_light.square() / 1.6).clamp(min=0) ** self._between(0.5, 1.6)
        # Polished steel shows streaks of whatever lies around it.
        streaks = self._noise(slope * self._between(1.2, 3.5), along * self._between(0.1, 0.8))
        diffuse = diffuse * (metallic * (streaks * self._between(0.2, 0.65) - 0.15)).exp()
        glare = (-(off_light / self._between(0.06, 0.4)).square()).exp()
        glare = glare * (0.7 + 0.5 * self._noise(along * 0.7, slope)).clamp(min=0)
        glare = glare * (self._between(0, 0.6).square() + metallic * self._between(0.1, 0.8))
        wet = self._noise(tip.along * 4, tip.across * 5) + metallic - self._between(2.4, 4.2)
        light = self._nearness ** self._between(-0.9, 0.4) * (1 + grain * self._between(0, 0.07))
        mirrored = metallic * self._between(0.1, 0.65) * (0.45 + 0.55 * slope.square())
        mirrored = mirrored + self._between(0, 0.3) * slope.square().square()
        image = (colour * diffuse * (1 - mirrored) + glare) * light + (2 * wet).clamp(0, 1)
        nearness = self._nearness * (1 + 0.04 * (1 - canvas.slope.square()).sqrt()) / 4
        return torch.cat([image, mirrored, canvas.cover, nearness], dim=1).clamp(0, 1)

    def _noise(self, x: Tensor, y: Tensor) -> Tensor:
        """Smooth, of about unit variance, with bumps one unit apart."""
        grid = torch.stack([x[:, 0], y[:, 0]], dim=-1) / 16
        clouds = self._dice.clouds(1, 32, 128, 128)
        return F.grid_sample(clouds, grid, padding_mode="reflection", align_corners=False)

    def _finish(self, choices: tuple[tuple[float, ...], ...]) -> Tensor:
        dice = self._dice
        finish = torch.tensor(choices, device=dice.device)[dice.index(len(choices))]
        finish[:, :3] *= (dice.normal(0.17, 1) + dice.normal(0.03, 3)).exp()
        return finish[..., None, None]

    def _between(self, low: float, high: float) -> Tensor:
        return self._dice.uniform(low, high, 1, 1, 1)

    def _chance(self, probability: float) -> Tensor:
        return self._dice.chance(probability, 1, 1, 1)
