"""The networks that the two papers compare with, and Polyp-PVT, the usual baseline since.

Each is written from a description of its released code; docs/baselines.md lists where we depart.
In the comments, /8 is an eighth of the input's height and width.
"""

from torch import nn

from polyplab.models.baselines.acsnet import ACSNet
from polyplab.models.baselines.ccbanet import CCBANet
from polyplab.models.baselines.dcrnet import DCRNet
from polyplab.models.baselines.fcn8s import FCN8s
from polyplab.models.baselines.hardnet_mseg import HarDNetMSEG
from polyplab.models.baselines.ldnet import LDNet
from polyplab.models.baselines.msnet import MSNet
from polyplab.models.baselines.polyp_pvt import PolypPVT
from polyplab.models.baselines.pranet import PraNet
from polyplab.models.baselines.resunet import ResUNet
from polyplab.models.baselines.resunetpp import ResUNetPlusPlus
from polyplab.models.baselines.segnet import SegNet
from polyplab.models.baselines.sfa import SFA
from polyplab.models.baselines.unet import UNet
from polyplab.models.baselines.unetpp import UNetPlusPlus

BASELINES: dict[str, type[nn.Module]] = {
    "unet": UNet,
    "unetpp": UNetPlusPlus,
    "sfa": SFA,
    "pranet": PraNet,
    "acsnet": ACSNet,
    "hardnet_mseg": HarDNetMSEG,
    "dcrnet": DCRNet,
    "msnet": MSNet,
    "ccbanet": CCBANet,
    "ldnet": LDNet,
    "fcn8s": FCN8s,
    "segnet": SegNet,
    "resunet": ResUNet,
    "resunetpp": ResUNetPlusPlus,
    "polyp_pvt": PolypPVT,
}
