"""The members of Metal's enumerations that the emulator understands."""

MTLGPUFamilyApple7 = 1007
MTLGPUFamilyApple10 = 1010
MTLGPUFamilyMetal4 = 5002

MTLStorageModeShared = 0
MTLStorageModePrivate = 2
MTLResourceStorageModeShared = 0
MTLResourceStorageModePrivate = 32
MTLResourceUsageRead = 1
MTLResourceUsageWrite = 2

MTLCommandBufferStatusNotEnqueued = 0
MTLCommandBufferStatusCommitted = 2
MTLCommandBufferStatusCompleted = 4
MTLCommandBufferStatusError = 5

MTLCaptureDestinationDeveloperTools = 1
MTLCaptureDestinationGPUTraceDocument = 2

MTLStageDispatch = 1 << 27
MTLStageBlit = 1 << 28
MTL4VisibilityOptionDevice = 1

MTLMathModeSafe = 0
MTLMathModeRelaxed = 1
MTLMathModeFast = 2
MTLMathFloatingPointFunctionsFast = 0
MTLMathFloatingPointFunctionsPrecise = 1

MTLFunctionTypeKernel = 3

MTLPipelineOptionBindingInfo = 1
MTLPipelineOptionBufferTypeInfo = 2
MTLBindingTypeBuffer = 0

MTLDataTypeNone = 0
MTLDataTypeStruct = 1
MTLDataTypeFloat = 3
MTLDataTypeHalf = 16
MTLDataTypeInt = 29
MTLDataTypeUInt = 33
MTLDataTypeShort = 37
MTLDataTypeUShort = 41
MTLDataTypeChar = 45
MTLDataTypeUChar = 49
MTLDataTypeBool = 53
MTLDataTypeLong = 81
MTLDataTypeULong = 85
MTLDataTypeBFloat = 121
