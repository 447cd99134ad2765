"""A speech recogniser, Whisper or wav2vec2, that keeps a transcript for each session."""

import numpy as np
import torch

from router_bls.models import Array, SessionStage, Tensors
from router_bls.targets.transcript import RATE, Transcript


class TritonPythonModel(SessionStage[Transcript]):
    def prepare(self) -> None:
        from transformers import (
            AutoConfig,
            AutoModelForCTC,
            AutoModelForSpeechSeq2Seq,
            AutoProcessor,
        )

        folder, self.device = self.weights(), self.torch_device()
        self.generates = AutoConfig.from_pretrained(folder).is_encoder_decoder
        kind = AutoModelForSpeechSeq2Seq if self.generates else AutoModelForCTC
        self.network = kind.from_pretrained(folder).to(self.device)
        self.processor = AutoProcessor.from_pretrained(folder)
        self.recognise(np.zeros(RATE, np.float32))

    def begin(self) -> Transcript:
        return Transcript(self.recognise)

    def step(self, state: Transcript, inputs: Tensors) -> Tensors:
        return {"TRANSCRIPT": np.array([[state.add(inputs["AUDIO"][0]).encode()]], object)}

    def recognise(self, clip: Array) -> str:
        features = self.processor(audio=clip, sampling_rate=RATE, return_tensors="pt")
        features = features.to(self.device)
        with torch.inference_mode():
            if not self.generates:
                tokens = self.network(**features).logits.argmax(dim=-1)
                return str(self.processor.batch_decode(tokens)[0])
            most = 8 + 8 * len(clip) // RATE  # or Whisper repeats itself on a clip cut mid-word
            tokens = self.network.generate(**features, language="en", max_new_tokens=most)
            return str(self.processor.batch_decode(tokens, skip_special_tokens=True)[0])
