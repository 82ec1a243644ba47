"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from estimand.errors import InputError

IMAGES_HELP = "A folder, zip archive, .npy, .npz, IDX or TIFF file of images, or 'demo'."

ImagesArgument = Annotated[str, Parameter(help=IMAGES_HELP)]
RunArgument = Annotated[Path, Parameter(help="The folder that train wrote.")]
ImagesOut = Annotated[Path, Parameter(help="A .npy file, or a folder for PNG files.")]
Labels = Annotated[
    Path | None, Parameter(help="A CSV file of file name and label, or a .npy or IDX file.")
]
Factors = Annotated[
    Path | None,
    Parameter(help="A .npy, .npz or CSV file of what each image was made from, a column a factor."),
]
Size = Annotated[
    int | None,
    Parameter(help="Scale and crop to this side. By default, only images over 64 pixels are."),
]
Range = Annotated[
    tuple[float, float] | None,
    Parameter(
        name="--range",
        allow_leading_hyphen=True,
        help="LOW HIGH: the values of black and white, where the data leaves them in doubt.",
    ),
]
NllSamples = Annotated[int, Parameter(help="Importance samples an image (default 1000).")]
NllImages = Annotated[
    int | None,
    Parameter(help="How many images to importance-sample. By default, some seconds' worth."),
]
Report = Annotated[Path | None, Parameter(help="An .html file to write a report to.")]
Overwrite = Annotated[bool, Parameter(help="Replace the output if it exists.")]
Json = Annotated[bool, Parameter(help="Print one JSON object of figures, recipe and warnings.")]
Distributed = Annotated[
    bool, Parameter(help="Share the work with the other processes of a Slurm or Open MPI job.")
]


def join_hosts(asked: bool) -> None:
    if asked:
        import jax

        try:
            jax.distributed.initialize()
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"--distributed found no job to join ({error}). Start it with srun or mpirun."
            ) from error
