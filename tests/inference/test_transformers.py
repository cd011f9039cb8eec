"""Transformers' detectors give the boxes of their own processor."""

import pytest
import torch
import transformers

from perfeval import InputError
from tests.inference.tiny_models import (
    NAMES,
    assert_same_boxes,
    enliven,
    first_image,
    predictions_of,
)

AS_IT_IS = "nms.iou=1"
PADDED = {
    "size": {"max_height": 96, "max_width": 96},
    "do_pad": True,
    "pad_size": {"height": 96, "width": 96},
}


def yolos(dtype=torch.float32, **processing):
    config = transformers.YolosConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        image_size=[96, 96],
        num_detection_tokens=10,
        id2label=NAMES,
    )
    torch.manual_seed(0)
    enliven(transformers.YolosForObjectDetection(config)).to(dtype).save_pretrained("model")
    transformers.YolosImageProcessor(**processing).save_pretrained("model")


def rt_detr(**processing):
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8,
        hidden_sizes=[8] * 4,
        depths=[1] * 4,
        layer_type="basic",
        out_indices=[2, 3, 4],
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[8] * 3,
        encoder_hidden_dim=16,
        encoder_ffn_dim=16,
        encoder_attention_heads=2,
        d_model=16,
        decoder_in_channels=[16] * 3,
        decoder_ffn_dim=16,
        decoder_attention_heads=2,
        decoder_layers=1,
        num_queries=20,
        id2label=NAMES,
    )
    torch.manual_seed(0)
    enliven(transformers.RTDetrForObjectDetection(config), "class_embed").save_pretrained("model")
    transformers.RTDetrImageProcessor(**processing).save_pretrained("model")


def theirs(target_size=(720, 1280), **processing):
    processor = transformers.AutoImageProcessor.from_pretrained("model")
    model = transformers.AutoModelForObjectDetection.from_pretrained("model").float().eval()
    with torch.inference_mode():
        outputs = model(**processor(images=first_image(), return_tensors="pt", **processing))
    (found,) = processor.post_process_object_detection(outputs, 0.001, [target_size])
    return found["boxes"], found["scores"], [NAMES[int(label)] for label in found["labels"]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_processor_keeps_its_own_size_whatever_the_weights_are_stored_as(dtype):
    yolos(dtype, size={"shortest_edge": 64, "longest_edge": 128})
    found = predictions_of("hf:model", AS_IT_IS)
    assert_same_boxes(found, *theirs())
    assert found.origin.cards[0].input_px == (128, 64)


def test_padding_is_undone():
    rt_detr(**PADDED)
    # A square input holds 1280 x 720 pixels of the image and 1280 x 560 of padding.
    label = {
        "image_id": 0,
        "annotations": [{"bbox": [0, 400, 64, 200], "category_id": 0, "area": 1}],
    }
    processor = transformers.AutoImageProcessor.from_pretrained("model")
    (taught,) = processor(images=first_image(), annotations=label, return_tensors="pt")["labels"]
    assert (taught["boxes"][0] * 1280).tolist() == pytest.approx([32, 500, 64, 200])

    assert_same_boxes(predictions_of("hf:model", AS_IT_IS), *theirs((1280, 1280)))
    larger = {"size": dict.fromkeys(PADDED["size"], 128), "pad_size": {"height": 128, "width": 128}}
    found = predictions_of("hf:model", AS_IT_IS, "imgsz=128")
    assert_same_boxes(found, *theirs((1280, 1280), **larger))


def test_rt_detr_takes_the_next_size_that_its_strides_divide():
    rt_detr()
    found = predictions_of("hf:model", AS_IT_IS, "imgsz=100")
    assert_same_boxes(found, *theirs(size={"height": 128, "width": 128}))
    assert found.origin.cards[0].input_px == (128, 128)


def test_a_backbone_is_not_scored_with_a_random_head():
    yolos()
    transformers.YolosModel.from_pretrained("model").save_pretrained("model")
    with pytest.raises(InputError, match="lacks the weights bbox_predictor"):
        predictions_of("hf:model")
