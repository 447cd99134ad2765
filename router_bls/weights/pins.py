"""The hub's PaddleOCR models (Apache-2.0) that can be fetched, each pinned to exact bytes."""

from typing import NamedTuple

PUBLISHER = "PaddlePaddle"


class Pin(NamedTuple):
    revision: str
    graph_sha256: str


PINS = {
    "PP-OCRv6_tiny_det_onnx": Pin(
        "2ba1506c0380b8f0b03dd142459aac66d4421f6c",
        "193bab7a04fca699a6c82e6abb5b81bdb28177f0abd4062552b04908dafb19f8",
    ),
    "PP-OCRv6_small_det_onnx": Pin(
        "28fe5895c24fd108c19eb3e8479f4ab385fbfc62",
        "d73e0058b7a8086bbd57f3d10b8bcd4ff95363f67e06e2762b5e814fe9c9410e",
    ),
    "PP-OCRv6_medium_det_onnx": Pin(
        "61323801669c338b7891481ec7bac61ce31b576a",
        "eb13b44b25bb36f89528b68720af8a61d9cf381176107f465db1757b65d086e1",
    ),
    "PP-OCRv6_tiny_rec_onnx": Pin(
        "2612ab37152ae0a677521bae4e1e3d4fb4cf7c30",
        "9ef676d6ed3c88256a2d92c640c44f25b0c40947e111b14b8be8f594091563e6",
    ),
    "PP-OCRv6_small_rec_onnx": Pin(
        "b8f84f0b80c529de40b4fbb3544b84fa7233a513",
        "5435fd747c9e0efe15a96d0b378d5bd157e9492ed8fd80edf08f30d02fa24634",
    ),
    "PP-OCRv6_medium_rec_onnx": Pin(
        "50c7eacafc52fa7bcf4194e8cd08e46f8558504b",
        "9c09abf0957f7968c7586464b7397b84ad2387a0497a351af40e9acc71b673ba",
    ),
    "en_PP-OCRv5_mobile_rec_onnx": Pin(
        "3fafbc3b5dcf93dd72add9f48368be8a3a2cd33b",
        "b5f833dfc5d0eb71da397b4efa06ebeee9b431b690a47d6af40d77d8eabc557f",
    ),
    "latin_PP-OCRv5_mobile_rec_onnx": Pin(
        "89d3a50e2c27e2e7cceeab0e944c25c807d5db4f",
        "7888113072263cb471b93f66dd5e2ad70548dc526fa1ace760d0d973dd121498",
    ),
    "korean_PP-OCRv5_mobile_rec_onnx": Pin(
        "5c6f574b8e2230adf4287b33e736d71b9fabd28e",
        "92f0b7785e64fc9090106a241cf4c1eb97472824558272751b88a2a4476d3a08",
    ),
    "eslav_PP-OCRv5_mobile_rec_onnx": Pin(
        "9a32171fc5718746875e1a261818884517975013",
        "b3018ef2b09a0250b6e0c8e871c927098363e5fd4df890cc68e8358eb0aaf1bd",
    ),
    "cyrillic_PP-OCRv5_mobile_rec_onnx": Pin(
        "2cef88145434beb8afa9dd82d77d799eb1ad7b29",
        "5371ee1ddaa7983cc62d0818d99e982b6804638c85e4f960d59a574094e172e5",
    ),
    "arabic_PP-OCRv5_mobile_rec_onnx": Pin(
        "14aaedcd75825982689ecf5cd64ab33ee083215a",
        "799113ebf267fbe742deb99eb36e8d42c9ddc5291ceacf92add41b4d52a59110",
    ),
    "devanagari_PP-OCRv5_mobile_rec_onnx": Pin(
        "251aec19e36739540d35e2cc943f6aa7503b98e5",
        "cb789212ce96c69d3e74728ae4309d179281d68cb3945d0616b67cafab41c986",
    ),
    "th_PP-OCRv5_mobile_rec_onnx": Pin(
        "1d4adbbafb1034a2fd6618498575b81ea7b69f69",
        "27618be66018f8598ac0a526a593f9f1cebf794e7eded93428e8fb016e537f5f",
    ),
    "el_PP-OCRv5_mobile_rec_onnx": Pin(
        "8152b89d2ee0e1d4c92decab75fe75e5e3d836b6",
        "2acf17fcaea2bc81b878e311e6263b8885f48bb03796f75f9f30ed3242bbaa6d",
    ),
}
